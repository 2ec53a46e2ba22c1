"""The pages that show an evaluation. Each is one file, with no script and no outside resource."""
