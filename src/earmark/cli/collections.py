"""`earmark collection`: favorites and named collections."""

from typing import Annotated

import typer
from typer import Argument

import earmark
from earmark.cli.hits import (
    CopyToOption,
    CsvOption,
    PlaylistOption,
    export_hits,
    print_hits,
)
from earmark.cli.options import ForceOption, JsonOption, LibraryOption
from earmark.cli.output import format_count, print_json, print_line, print_table

collection_app = typer.Typer(no_args_is_help=True, help="Keep favorites and named collections.")

_NameArgument = Annotated[str, Argument(metavar="NAME", help="A collection, such as favorites.")]
_PathsArgument = Annotated[
    list[str], Argument(metavar="PATH", help="Indexed files, or directories of them.")
]


@collection_app.command("list")
def list_command(library_directory: LibraryOption = None, json: JsonOption = False) -> None:
    """List the collections, with their numbers of files."""
    with earmark.Library(library_directory, create=False) as library:
        file_counts = library.list_collections()
    if json:
        for name, file_count in file_counts.items():
            print_json({"name": name, "files": file_count})
    else:
        print_table(["Collection", "Files"], file_counts.items())


@collection_app.command("show")
def show_command(
    name: _NameArgument,
    csv: CsvOption = None,
    playlist: PlaylistOption = None,
    copy_to: CopyToOption = None,
    force: ForceOption = False,
    library_directory: LibraryOption = None,
    json: JsonOption = False,
) -> None:
    """List or export all the files of a collection."""
    with earmark.Library(library_directory, create=False) as library:
        hits = library.search(collection=name, top=max(1, library.count(collection=name)))
    print_hits(name, hits, json=json)
    if not export_hits([(name, hits)], csv=csv, playlist=playlist, copy_to=copy_to, force=force):
        raise typer.Exit(1)


@collection_app.command("add")
def add_command(
    name: _NameArgument, paths: _PathsArgument, library_directory: LibraryOption = None
) -> None:
    """Add files to a collection, which is created if it is new."""
    with earmark.Library(library_directory, create=False) as library:
        print_line(f"{format_count(library.add_to_collection(name, *paths), 'file')} added")


@collection_app.command("remove")
def remove_command(
    name: _NameArgument, paths: _PathsArgument, library_directory: LibraryOption = None
) -> None:
    """Remove files from a collection."""
    with earmark.Library(library_directory, create=False) as library:
        print_line(f"{format_count(library.remove_from_collection(name, *paths), 'file')} removed")


@collection_app.command("rename")
def rename_command(
    name: _NameArgument,
    new_name: Annotated[str, Argument(metavar="NEW_NAME")],
    library_directory: LibraryOption = None,
) -> None:
    """Rename a collection."""
    with earmark.Library(library_directory, create=False) as library:
        library.rename_collection(name, new_name)


@collection_app.command("delete")
def delete_command(name: _NameArgument, library_directory: LibraryOption = None) -> None:
    """Delete a collection. Its files stay in the library and on disk."""
    with earmark.Library(library_directory, create=False) as library:
        library.delete_collection(name)
