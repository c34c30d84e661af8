"""`calib init`: a small study that runs as it is, to be edited into the user's own."""

import json
import shutil
import sys
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import typer

from calib.cli import output


def init(
    where: Annotated[
        Path, typer.Argument(metavar="[FOLDER]", help="A folder, or the study file's own name.")
    ] = Path(),
    control: Annotated[
        Path | None, typer.Option("--from", help="A PEST control file to state as a study file.")
    ] = None,
    as_json: output.AsJson = False,
) -> None:
    """Write a commented study file, with a small model and observations to try it on."""
    with output.explained(as_json):
        study = where if where.suffix.lower() == ".toml" else where / output.STUDY
        if study.exists():
            raise FileExistsError(f"{study} exists, and was left as it is. Choose another name.")
        if control is None:
            written, notes = _starter(study), list[str]()
        else:
            from calib.cli.from_pest import convert

            written, notes = convert(control, study)
        lines = [*(f"Wrote {path}" for path in written), *(f"Note: {note}" for note in notes)]
        lines.append(f"Next: calib check {study}, then calib run {study}")
        output.show("\n".join(lines), {"study": study, "written": written, "notes": notes}, as_json)


def _starter(study: Path) -> list[Path]:
    starter = files("calib.cli") / "starter"
    texts = {
        study.with_name(name): (starter / name).read_text()
        for name in ("example_model.py", "example_observations.csv")
    }
    texts[study] = (starter / "study.toml").read_text().replace('"python"', _python())
    written = [path for path in texts if not path.exists()]
    study.parent.mkdir(parents=True, exist_ok=True)
    for path in written:
        path.write_text(texts[path], encoding="utf-8")
    return written


def _python() -> str:
    """This interpreter as a TOML string: by its bare name if the PATH leads to it."""
    name = Path(sys.executable).stem
    command = name if shutil.which(name) == sys.executable else sys.executable
    return json.dumps(command, ensure_ascii=False)
