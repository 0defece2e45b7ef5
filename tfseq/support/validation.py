"""Turns plain values into checked settings, or into a message that gives each fault's place."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import pydantic

from tfseq.errors import ConfigError
from tfseq.support.settings import BadSetting

Keys = tuple[Any, ...]

_SHOWN_FAULTS = 20


def validate(kind: Any, settings: Any, place_of: Callable[[Keys], str], **context: Any) -> Any:
    """`place_of` tells where some nested keys were written. Validators see `context`."""
    try:
        return pydantic.TypeAdapter(kind).validate_python(settings, context=context)
    except pydantic.ValidationError as error:
        faults: dict[Keys, str] = {}
        for fault in error.errors():
            keys = _written_keys(fault["loc"], settings)
            cause = fault.get("ctx", {}).get("error")
            further = cause.keys if isinstance(cause, BadSetting) else ()
            culprit = _written_keys([*keys, *further], settings)
            # A bad item also makes pydantic call its list too short.
            if not (fault["type"] == "too_short" and fault["input"]):
                parts = (place_of(culprit), ".".join(map(str, keys)), _problem(fault))
                faults.setdefault(keys, ": ".join(filter(None, parts)))
            if len(faults) == _SHOWN_FAULTS:
                break
        raise ConfigError("\n".join(faults.values())) from None
    except UnicodeEncodeError as error:  # pydantic's own, when a message quotes such a key.
        raise ConfigError(f"{place_of(())}: not valid Unicode: {error.object}") from None


def _written_keys(location: Sequence[Any], settings: Any) -> Keys:
    """Leaves out the steps that validation adds, such as the list around a lone corpus."""
    keys = []
    for key in location:
        in_mapping = isinstance(settings, Mapping) and key in settings
        if in_mapping or (isinstance(settings, list | tuple) and key in range(len(settings))):
            keys.append(key)
            settings = settings[key]
    return tuple(keys)


def _problem(fault: Mapping[str, Any]) -> str:
    if (cause := fault.get("ctx", {}).get("error")) is not None:
        return str(cause)
    if fault["type"] == "missing":
        return f"{fault['loc'][-1]} is missing. Add it."
    return f"found {fault['input']!r:.200}. {fault['msg']}."
