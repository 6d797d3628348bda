from dataclasses import asdict

import typer

from activemem import ActiveMemError
from activemem_cli import hosting
from activemem_cli.terminal import JsonOption, print_json, progress, say

app = typer.Typer()


@app.command()
def check(data: hosting.DataOption = hosting.DEFAULT_DATA, json: JsonOption = False) -> None:
    """Verify the hashes and references in a data folder or a backup. The server may keep running."""
    from activemem_server.storage import integrity

    report = integrity.check(data, progress)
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
        verdict = "" if report.faults else " No faults."
        say(f"Checked {report.documents} documents and {report.blobs} blobs in {data}.{verdict}")
    if report.faults:
        raise ActiveMemError(
            f"{len(report.faults)} faults: put good copies back from a backup or an export, or restore the backup"
        )
