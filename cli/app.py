"""`graphwright app`"""

import click


@click.command("app")
@click.argument("model", required=False)
@click.option("--port", type=click.IntRange(0, 65535), help="Default: the first free from 8501.")
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--classroom",
    is_flag=True,
    help="Let no visitor open server paths, start downloads or load Python rules. "
    "Any host but loopback implies it.",
)
def command(model: str | None, port: int | None, host: str, classroom: bool) -> None:
    """Start the app, with MODEL open.

    The address that it prints holds the key to server paths, downloads and Python rules.
    """
    from graphwright.api.launch import launch

    launch(model, port=port, host=host, classroom=classroom)
