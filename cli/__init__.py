"""The `valdb` command line: each command parses arguments, calls the library and prints."""
