import os
import time

import pytest


@pytest.fixture
def double_or_fail():
    # A nested function is pickled by value, so the workers need not import this module.
    def double_or_fail(item):
        if item == "crash":
            os._exit(9)
        if item == "hang":
            time.sleep(600)
        if item == "bug":
            raise KeyError(item)
        return 2 * item

    return double_or_fail
