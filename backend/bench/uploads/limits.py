"""How much one upload may hold. Each limit is well above real use, and is checked before the work that it bounds."""

UPLOAD_BYTES = 8 * 2**20
UNPACKED_BYTES = 32 * 2**20
"""Of a gzip or xlsx file."""
NESTING = 32
"""Of JSON's arrays and objects."""
RESULTS = 2000
"""Rows of a table, runs in a paste or results in a report."""
LINES = 100_000
"""Of tools' text, or events of a JSON stream: a day's run with one line a second."""
VALUES = 1_500_000
"""Of one JSON document, with their names. Parsed, each may take 30 times the room that it takes in the text."""
TOOL_VALUES = 800_000
"""Likewise of a tool's JSON, which takes more to read than a report."""
READING_CPU_S = 7
"""For text that is within every other limit, and is made to be slow."""
CHECKING_CPU_S = 4
"""For reading its raw output again, when it is sent."""

# A report's own limits hold for what is sent to a site. They are no part of the schema, which must also
# describe whatever a site has stored.
ENTRIES = {
    "results": RESULTS,
    # A paste's runs may all be of one case. A plan repeats it 100 times at most.
    "trials": RESULTS,
    "rtt_samples_ms": LINES,
    "cores": 1024,
    "caveats": 30,
    "packages": 2000,
    "other": 20,
}
"""Of a list or an object, by its field's name."""
LIST_ENTRIES = 500
"""Of any other list. Only a plan has those."""
OBJECT_ENTRIES = 100
CHARACTERS = {"raw_output": UPLOAD_BYTES, "message": 21_000, "text": 2000, "description": 2000}
"""Of a text, by its field's name."""
LABEL_CHARACTERS = 200
"""Of any other text."""
OUTPUT_LINE_CHARACTERS = 500_000
SUMMARY_CHARACTERS = 50_000
"""Of all text in a result but its trials. Lists show many of these at once."""
ALL_TRIALS = 5000
ALL_OBJECTS = 100_000
PLAN_VALUES = 50_000
"""A plan file's 20,000, and the defaults that it leaves out."""
