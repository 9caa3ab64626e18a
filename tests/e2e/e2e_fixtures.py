"""A pytest plugin with the end-to-end fixtures, for tests that lie elsewhere."""

from conftest import base, binary, binary_folder, make_user, me, user  # noqa: F401
