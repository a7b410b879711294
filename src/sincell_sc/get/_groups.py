"""The choice of groups in a table of tests."""

from typing import Any

import pandas as pd

from .._checks import listing


def select_groups(table: pd.DataFrame, group: Any) -> pd.DataFrame:
    """Return the rows of one group, of several, or of all for None."""
    if group is None:
        return table
    names = list(dict.fromkeys(map(str, group if pd.api.types.is_list_like(group) else [group])))
    known = table["group"].cat.categories
    if unknown := [name for name in names if name not in known]:
        raise ValueError(f"`group` names {listing(unknown)}, but the groups that were tested are {listing(known, 30)}.")
    table = table[table["group"].isin(names)]
    return table.assign(group=table["group"].cat.set_categories(names))
