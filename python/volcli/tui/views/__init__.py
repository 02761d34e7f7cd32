"""The dashboard's views, and the pages that open over them."""
