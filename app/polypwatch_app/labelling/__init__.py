"""`polypwatch data export`: the frames of analysed videos that are worth labelling."""
