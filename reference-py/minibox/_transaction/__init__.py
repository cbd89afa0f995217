"""Transactions: the program sees its own changes to files, and the host none until the commit.

In the process that serves the program's files:

- `nodes` is the tree as the program sees it, and `rights` says what Linux would let it do there.
- `overlay` stands in for Linux under the Python broker, with `names`, `contents` and `listing`.
- When the run ends, `planner` turns the tree into `steps`, and `changes` describes it.

In the launcher:

- `transaction` keeps the staging area, and decides. `rules` and `patterns` are the manifest's say.
- `commit` takes the steps under a `journal`, and recovers. `anchors` covers protected folders.
"""
