"""Made-up data: curves that follow a planted tree, and households to try an import on."""
