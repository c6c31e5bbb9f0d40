"""The meters that no longer behave like themselves, beyond what similar meters did.

`hours.py` reads each meter's days. A first pass draws a sample, from which `peers.py` learns what
meters of each kind did on each day. In a second, `evidence.py` scores every meter against its own
past and its peers, and `causes.py` puts the changes into words. `ranking.py` runs both passes.
"""
