"""A dataset's next version, which is what one import of all its files would give.

The new files are read, and their readings join those that the dataset keeps (`adding.py`). To make
all curves again from those is always right, and is what an addition falls back on.

Mostly it need not. For each meter with new readings, it takes a window of a few days around them
(`windows.py`), and surveys and builds that window twice: without the new readings, and with them.
Whatever the window's cut edges do, they do to both, so the difference is just what the new readings
change. It is added to the dataset's counts, and the curves that differ become a patch
(`patching.py`). Where a meter's history could change a verdict, its window is all of its readings.
"""
