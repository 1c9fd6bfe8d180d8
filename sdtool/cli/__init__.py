"""One verb a file: parse, call, print. Heavy imports wait until a verb runs."""
