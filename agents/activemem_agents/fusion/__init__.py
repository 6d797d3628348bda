"""Active recognition: fuses views of an ambiguous object, and asks for the next one."""
