"""The former home of `toy_keys`."""

from .keys import toy_keys as toy_keys
