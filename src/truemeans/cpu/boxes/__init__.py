"""The filter for rows of up to four columns."""
