"""What a tree says about its rows: profiles, load metrics, stability, drivers and edits."""
