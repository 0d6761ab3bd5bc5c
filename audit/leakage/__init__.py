"""The leakage audit. No check knows any protocol or any flaw: each reads only what a party saw.

`search.py` runs an audit. It takes pairs of secrets (`pair.py`) and cuts them into `tasks.py` for the
workers. Those play the protocol (`runs.py`) and note what the observer saw (`observations.py`). The `checks/`
turn that into evidence (`findings.py`), and `report.py` presents it. `recorded.py` audits one transcript.
"""
