"""`polypwatch watch`: live sources, and the page that shows them."""
