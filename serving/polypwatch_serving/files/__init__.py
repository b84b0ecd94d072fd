"""Read and write the files that users keep: stills, typed records and whole folders."""
