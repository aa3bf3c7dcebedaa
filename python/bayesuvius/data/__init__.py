"""The only package that touches data frames: pandas, Polars, Arrow, and dicts of columns."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from bayesuvius.data.frame import Coded, Column, Frame
from bayesuvius.errors import DataError

__all__ = ["Coded", "Column", "Frame", "frame_of", "is_partitioned", "new_frame"]


def frame_of(data: Any) -> Frame:
    """A view of a user's table. Each library is imported only when one of its frames arrives."""
    if isinstance(data, Frame):
        return data
    libraries = {kind.__module__.partition(".")[0] for kind in type(data).__mro__}
    if "dask" in libraries:
        raise DataError("this call takes no Dask frame; pass data.compute(), or a sample of it")
    if "polars" in libraries:
        from bayesuvius.data.polars_frame import PolarsFrame

        return PolarsFrame(data)
    if "pyarrow" in libraries:
        from bayesuvius.data.arrow_frame import ArrowFrame

        return ArrowFrame(data)
    if "pandas" in libraries or isinstance(data, Mapping):
        from bayesuvius.data.pandas_frame import PandasFrame

        return PandasFrame(data)
    raise DataError(
        "data must be a pandas or Polars frame, an Arrow table or a dict of columns, "
        f"not {type(data).__name__}"
    )


def is_partitioned(data: Any) -> bool:
    """Whether it is one of Dask's collections."""
    return type(data).__module__.startswith("dask.")


def new_frame(columns: Mapping[Any, Column], like: Any = None) -> Any:
    """A frame with rows of its own, of the same library as `like`; by default pandas."""
    from bayesuvius.data.pandas_frame import PandasFrame, build_frame

    if like is None or isinstance(frame := frame_of(like), PandasFrame):
        return build_frame(columns, None)
    return frame.like(columns)
