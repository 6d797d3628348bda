"""Copying, moving and checking a whole memory."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from activemem import ActiveMemError, InputError
from activemem_cli import hosting
from activemem_cli.terminal import JsonOption, connect, note, print_json, progress, say, with_memory

app = typer.Typer()

_EMBEDDED = "embedded"
_Journal = Annotated[str | None, hosting.journal_option("The postgresql:// database of the memory's journal.")]
_Blobs = Annotated[str | None, hosting.blobs_option("The s3://BUCKET/PREFIX or folder of the memory's blobs.")]


@app.command()
def backup(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder for the backup.")],
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    journal: _Journal = None,
    blobs: _Blobs = None,
) -> None:
    """Copy the memory, with its history and blobs. Name it as for its server, which may keep running."""
    from activemem_server.storage.backups import back_up
    from activemem_server.storage.location import Location

    made, place = back_up(data, folder, progress, journal=journal, blobs=blobs), Location(data, journal, blobs)
    say(f"Backed up {place} at revision {made.revision} in {folder}: {made.documents} documents, {made.blobs} blobs.")
    for fault in made.faulty_documents:
        say(fault)
    if faults := len(made.faulty_blobs) + len(made.faulty_documents):
        raise ActiveMemError(
            f"{faults} documents or blobs are missing or damaged in {place}, and so in this backup too; "
            "keep your earlier backups, and run `activemem check`"
        )


@app.command()
def restore(
    folder: Annotated[Path, typer.Argument(help="A folder that `activemem backup` made.")],
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    journal: _Journal = None,
    blobs: _Blobs = None,
) -> None:
    """Make a memory from a backup, in a new or empty data folder, database and bucket. It never overwrites one."""
    from activemem_server.storage import backups
    from activemem_server.storage.location import Location

    backup, faulty = backups.restore(folder, data, progress, journal=journal, blobs=blobs)
    made = f"{backup.made.astimezone():%Y-%m-%d at %H:%M}"
    say(f"Restored {backup.documents} documents in {Location(data, journal, blobs)}, as they were on {made}.")
    if faults := len(faulty) + len(backup.faulty_documents):
        raise ActiveMemError(
            f"{faults} documents or blobs are missing or damaged in the backup; the rest can be used, "
            "and `activemem check` lists them"
        )


@app.command()
def export(
    folder: Annotated[Path | None, typer.Argument(help="A new or empty folder.")] = None,
    xpath: Annotated[str | None, typer.Option(help="Only the documents that match this.")] = None,
    rerun: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the scene as a recording for Rerun's viewer instead.")
    ] = None,
) -> None:
    """Write the documents as plain XML files, with their blobs and your schemas; or the scene, for Rerun.

    For a spreadsheet, `episodes` and `objects` take --csv.
    """
    if rerun and not folder and xpath is None:
        _export_recording(rerun)
    elif folder and not rerun:
        _export_files(folder, xpath)
    else:
        raise InputError("export takes either a folder, with or without --xpath, or --rerun FILE")


def _export_recording(file: Path) -> None:
    from activemem_cli.rerun_export import export_recording

    done = export_recording(connect(), file)
    say(f"Exported {', '.join(f'{count} {what}' for what, count in done.counts.items())} to {file}.")
    if done.lost_pictures:
        raise ActiveMemError(
            f"{done.lost_pictures} pictures are left out, as they are damaged or were erased meanwhile; "
            "export again, or run `activemem check`"
        )


def _export_files(folder: Path, xpath: str | None) -> None:
    from activemem_cli.exporting import export_memory

    done = with_memory(lambda memory: export_memory(memory, folder, xpath))
    say(f"Exported {done.documents} documents and {done.blobs} blobs to {folder}.")
    if done.missing_blobs:
        raise ActiveMemError(
            f"{len(done.missing_blobs)} blobs, such as {done.missing_blobs[0]}, are damaged or were erased meanwhile; "
            "export again, or run `activemem check`"
        )


@app.command("import")
def import_(
    folder: Annotated[Path, typer.Argument(help="A folder that `activemem export` made.")],
    conflicts: Annotated[
        Literal["refuse", "keep", "replace"],
        typer.Option(help="If the memory has another version of a document or schema."),
    ] = "refuse",
) -> None:
    """Add exported documents to the memory, with their ids, sources, times and blobs. It is safe to run again."""
    from activemem_cli.importing import import_files

    done = with_memory(lambda memory: import_files(memory, folder, conflicts))
    say(f"Imported {done.written} documents" + (f"; {done.present} were there already." if done.present else "."))
    if done.expired:
        note(f"{done.expired} documents were left out, as their time to live has run out.")
    if done.dropped_sources:
        note(f"{done.dropped_sources} references in m:from were left out, as what they name is not here.")
    for path in done.skipped_policies:
        note(f"A forgetting policy was left out, as it would apply to the documents that were here before: {path}")


@app.command()
def check(
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    journal: _Journal = None,
    blobs: _Blobs = None,
    json: JsonOption = False,
) -> None:
    """Verify the hashes and references in a memory or a backup. The server may keep running."""
    from activemem_server.storage import integrity
    from activemem_server.storage.location import Location

    if integrity.is_backup(data) and (journal or blobs):
        note(f"{data} is a backup, which holds its own journal and blobs: only those are checked.")
        journal = blobs = None
    report = integrity.check(data, progress, journal=journal, blobs=blobs)
    if json:
        print_json(asdict(report))
    else:
        for fault in report.faults:
            say(fault)
        if report.lost_sources:
            say(f"{len(report.lost_sources)} references in m:from name removed documents; --json lists them.")
        if report.unsummed:
            say(
                f"Changes up to revision {report.unsummed} were stored without checksums, and are summed at the "
                "upgrade: damage from before it shows only if it broke their XML."
            )
        place, verdict = Location(data, journal, blobs), "" if report.faults else " No faults."
        say(f"Checked {report.documents} documents and {report.blobs} blobs in {place}.{verdict}")
    if report.faults:
        raise ActiveMemError(
            f"{len(report.faults)} faults: put good copies back from a backup or an export, or restore the backup"
        )


@app.command()
def move(
    to_journal: Annotated[
        str | None,
        typer.Option(
            metavar=f"URL|{_EMBEDDED}", envvar="ACTIVEMEM_TO_JOURNAL", help="An empty database, or the data folder."
        ),
    ] = None,
    to_blobs: Annotated[
        str | None,
        typer.Option(
            metavar=f"URL|FOLDER|{_EMBEDDED}", help="An empty s3://BUCKET/PREFIX or folder, or the data folder."
        ),
    ] = None,
    data: hosting.DataOption = hosting.DEFAULT_DATA,
    journal: _Journal = None,
    blobs: _Blobs = None,
) -> None:
    """Move the memory to PostgreSQL and S3, or back. Stop its servers first. It is safe to run again.

    --data, --journal and --blobs say where it is now. What has been copied and verified is deleted there.
    """
    from activemem_server.storage import relocation
    from activemem_server.storage.location import Location

    if to_journal is None and to_blobs is None:
        raise InputError("say where to, with --to-journal, --to-blobs or both; --journal and --blobs say where from")
    source = Location(data, journal, blobs)
    target = Location(
        data,
        journal if to_journal is None else None if to_journal == _EMBEDDED else hosting.checked_journal(to_journal),
        blobs if to_blobs is None else None if to_blobs == _EMBEDDED else hosting.checked_blobs(to_blobs),
    )
    warning = "If a move is interrupted, run it again: until it has ended, `forget` reaches only one of the copies."
    moved = relocation.move(source, target, progress, lambda: note(warning))
    say(
        f"The memory {moved.memory} is in {target}, at revision {moved.revision}: "
        f"{moved.documents} documents, {moved.blobs} blobs."
    )
    options = " and ".join(name for name, given in [("--journal", target.journal), ("--blobs", target.blobs)] if given)
    say(f"Start its server with this data folder, and {f'that {options}' if options else 'no --journal or --blobs'}.")
    if journal and journal != target.journal:
        say(
            "`forget` no longer reaches what is left in the old database's files, archives and backups, "
            "nor the index/ in other servers' data folders: delete those."
        )
    if blobs and blobs.startswith("s3://") and blobs != target.blobs:
        say(f"If {blobs} keeps old versions or replicas, `forget` does not reach them: delete those.")
    for sha256, fault in moved.faulty_blobs.items():
        say(f"the blob {sha256} is {fault}")
    if moved.faulty_blobs:
        raise ActiveMemError(
            f"the rest has been moved, but not these {len(moved.faulty_blobs)} blobs; what there is of them stays in "
            f"{blobs or data / 'blobs'}, where `forget` does not reach it"
        )
