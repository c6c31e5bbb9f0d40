"""Sizes past which an import is refused. All lie well above real use."""

MAX_UNPACKED_BYTES = 200 * 2**30
# Real readings compress to about a tenth, and even files of zero readings to a few hundredths.
MAX_PACKING_RATIO = 500
RATIO_FREE_BYTES = 64 * 2**20
MAX_ARCHIVE_MEMBERS = 100_000
MAX_ARCHIVE_DEPTH = 3
MAX_WORKBOOK_BYTES = 2 * 2**30
MAX_SHEET_CELLS = 200_000_000
MAX_LINE_BYTES = 2**20
MAX_COLUMNS = 20_000
MAX_ATTRIBUTES = 1_000
MAX_ATTRIBUTE_ROWS = 20_000_000
MAX_LEVELS = 10_000
MAX_POINTS = 2_016
MAX_XML_DEPTH = 32
# Readings further apart than this tell nothing of a day's shape.
MAX_STEP_SECONDS = 6 * 3600
# 1970 is left out, since it is what an unset clock reads.
FIRST_YEAR, LAST_YEAR = 1971, 2099
# So many rejected rows are listed for each reason. The summary counts them all.
MAX_LISTED_ROWS = 10_000
