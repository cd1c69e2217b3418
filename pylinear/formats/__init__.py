"""Files: libsvm data, the two model formats, and safe output."""
