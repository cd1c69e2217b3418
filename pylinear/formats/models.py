"""Model files in either format: pylinear's `.npz` archive, or LIBLINEAR's text."""

from pylinear.arrays import Array
from pylinear.errors import BareError, PylinearError
from pylinear.formats import npz_model
from pylinear.formats.output import Writable
from pylinear.formats.source import open_source
from pylinear.model import NO_INDICES, Model
lazy from pylinear.formats import text_model

CANNOT_SAVE = "can't save model to file"
CANNOT_OPEN = "can't open model file"
MAX_TEXT_INDEX = 1 << 27  # the text has a line per index; the widest public data has 55 million


def load_model(path: str) -> Model:
    """Read and check a model, telling its format by its content."""
    with open_source(path, CANNOT_OPEN, decompress=False) as source:
        try:
            if source.file.peek(1).startswith(b"P"):  # as in "PK"; no key of the text starts so
                return npz_model.read(source)
            return text_model.read(source)
        except (OSError, ValueError) as error:
            raise BareError(f"{CANNOT_OPEN} {source.name}: {error}") from None


def write_model(model: Model, file: Writable, format: str) -> None:
    if format == "npz":
        npz_model.write(model, file)
        return
    if obstacle := obstacle_of(model):
        raise PylinearError(obstacle)
    text_model.write(model, file)


def obstacle_of(model: Model) -> str | None:
    return text_format_obstacle(
        softmax=model.problem.softmax,
        table=model.encoding is not None,
        mapped=model.mapping is not None,
        divided=model.one_vs_one or model.cells is not None,
        calibrated=model.calibration is not None,
        index_range=model.index_range,
        labels=model.labels,
    )


def text_format_obstacle(
    *,
    table: bool = False,
    mapped: bool = False,
    divided: bool = False,
    calibrated: bool = False,
    softmax: bool = False,
    index_range: tuple[int, int] = NO_INDICES,
    labels: Array | None = None,
) -> str | None:
    """The error message if LIBLINEAR's format cannot hold such a model; pass what is known."""
    least, greatest = index_range
    if table:
        obstacle = "the columns of a table"
    elif mapped:
        obstacle = "a mapping"
    elif divided:
        obstacle = "pairs or cells"
    elif calibrated:
        obstacle = "calibration"
    elif softmax and labels is not None and len(labels) > 2:
        obstacle = "a softmax, whose probabilities it would change"
    elif least == 0:
        obstacle = "index 0"
    elif greatest > MAX_TEXT_INDEX:
        obstacle = f"hashed indices such as {greatest}, as it has a line for every index"
    elif labels is not None and ((labels < -(2**31)) | (labels >= 2**31)).any():
        obstacle = "labels beyond 32 bits"
    else:
        return None
    return f"LIBLINEAR's model format cannot hold {obstacle}; use --format npz"
