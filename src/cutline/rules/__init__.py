"""Rules as plain, frozen data, with their JSON and SQL. Nothing here knows of search."""
