"""The process pool, the JIT cache and atomic file output."""
