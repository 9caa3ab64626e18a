"""A pytest plugin with the end-to-end fixtures, for tests that lie elsewhere."""

from conftest import (  # noqa: F401
    base, binary, binary_folder, holder, in_session, make_user, me, user)
