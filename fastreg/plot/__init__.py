"""Pictures of paths, curves and residuals. Nothing is shown or saved until you ask matplotlib."""

try:
    import matplotlib  # noqa: F401
except ModuleNotFoundError as error:
    if error.name != "matplotlib":
        raise
    raise ImportError(
        "fastreg.plot needs matplotlib. In the folder of fastreg's source, run: "
        'python -m pip install ".[plot]"'
    ) from None

from fastreg.plot.paths import coefficient_path

__all__ = ["coefficient_path"]
