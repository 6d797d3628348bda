from typing import Annotated

import typer

from activemem_cli.terminal import JsonOption, print_json, say, with_memory

app = typer.Typer()


@app.command()
def ask(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help='As in "what moved since this morning?"')],
    json: JsonOption = False,
) -> None:
    """Answer a question in plain English."""
    answer = with_memory(lambda memory: memory.ask(" ".join(question)))
    if json:
        print_json(answer.model_dump(mode="json"))
    else:
        say(answer.text)
