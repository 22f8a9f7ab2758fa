"""How many examples a property test draws.

Under `--hypothesis-profile=thorough`, which .ci/run gives, a test draws as many as it asks for.
Otherwise it draws a quarter of them.
"""

import math

from hypothesis import settings

THOROUGH = 60  # for a test that asks for no number
QUICK = THOROUGH // 4


def examples(count, **options):
    """Return the settings of a test that draws `count` examples in a thorough run."""
    share = settings().max_examples / THOROUGH
    return settings(max_examples=math.ceil(count * share), **options)
