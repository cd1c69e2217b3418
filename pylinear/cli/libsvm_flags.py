"""The flags of LIBSVM's svm-train that pylinear lacks, and what to write in their place."""

from collections.abc import Sequence

from pylinear.errors import PylinearError

GAMMA_ALONE = "-g is the width of LIBSVM's Gaussian kernel, and needs a mapping; add --orf"
_ONLY_GAUSSIAN = "leave it out, and use --orf for the Gaussian kernel, the only one here"
_REMEDIES = {
    "-t 0": "the model is linear by default, so leave it out",
    "-t 2": "for the Gaussian kernel, write --orf",
    "-t": _ONLY_GAUSSIAN,
    "-d": _ONLY_GAUSSIAN,
    "-r": _ONLY_GAUSSIAN,
    "-b 0": "leave it out",
    "-b": "for probabilities, write --calibrate or -s 0, and give -b 1 to predict",
    "-h 0": "shrinking needs no setting here, so leave it out",
    "-h 1": "shrinking needs no setting here, so leave it out",
}


def refuse_libsvm_flag(word: str, following: Sequence[str]) -> None:
    """`-h` without one of LIBSVM's values passes, and asks for help."""
    for flag in (" ".join([word, *following[:1]]), f"{word[:2]} {word[2:]}", word):
        if flag in _REMEDIES:
            raise PylinearError(f"{flag} is an option of LIBSVM's svm-train; {_REMEDIES[flag]}")
