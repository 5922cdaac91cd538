"""From arrays, frames and files to checked data. Nothing else checks or parses data."""
