"""The views and functions, one to a file. valdb.archive.schema installs them."""
