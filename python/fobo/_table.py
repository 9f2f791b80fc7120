"""The core's table of trials as a pandas table."""

import json
import math
from typing import Any

from fobo import _core
from fobo._codec import Codec


def to_pandas(study: _core.Study, codec: Codec) -> Any:
    """A row for each trial, with the options of choices as the user declared them."""
    import pandas as pd

    columns, encoded_points = study.get_table()
    points = [codec.decode_scalars(point) for point in encoded_points]
    dtypes = {x["name"]: _choose_dtype(x, codec) for x in codec.declarations}

    def convert_column(column: "_core.Column") -> Any:
        cells = column["cells"]
        if (name := column["param"]) is not None:
            return pd.Series([p.get(name, math.nan) for p in points], dtype=dtypes.get(name))
        if column["kind"] == "time":
            times = pd.to_datetime(pd.Series(cells, dtype="Int64"), unit="us", utc=True)
            return times.astype("datetime64[us, UTC]")
        if column["kind"] == "any":
            return pd.Series([json.loads(x["json"]) if isinstance(x, dict) else x for x in cells])
        return pd.Series(cells, dtype=column["kind"])

    table = pd.DataFrame({column["title"]: convert_column(column) for column in columns})
    # A trial's number is its row.
    return table.drop(columns="number").rename_axis("number")


def _choose_dtype(declaration: dict[str, Any], codec: Codec) -> Any:
    """A dtype under which pandas converts no value of this parameter. NaN means inactive."""
    is_optional = declaration.get("when") is not None or declaration["name"] in codec.empty_cells
    if "float" in declaration["domain"]:
        return float
    if "int" in declaration["domain"]:
        return object if is_optional else "int64"
    types = {type(option) for option in codec.choices[declaration["name"]].options}
    can_infer = types in ({str}, {float}) or (types in ({int}, {bool}) and not is_optional)
    return None if can_infer else object
