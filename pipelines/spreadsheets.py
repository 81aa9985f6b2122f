"""Keeps users' text from running as a formula when a CSV file is opened."""

# Python, Arrow and Java all read this pattern. An apostrophe goes before a match; negative numbers and lists are none.
FORMULA_START = r"^([=@\t\r]|[+-].*(?:[^-\d.,|]|\d-))"
