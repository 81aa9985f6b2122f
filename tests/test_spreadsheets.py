import re

import pyarrow.compute as pc
import pytest

from worldtrace.pipelines.spreadsheets import FORMULA_START

FORMULAS = ["=1+1", "@SUM(A1)", "+cmd|' /C calc'!A0", "-2+3", "-2-3", "\t=1", "-1\n=2"]
PLAIN = ["bus", "a=b", "-83.1", "+49", "-83.1,-40.2|-83.2,-40.1", "-", ""]


@pytest.mark.parametrize("text", FORMULAS + PLAIN)
def test_only_formulas_are_marked(text):
    assert bool(re.match(FORMULA_START, text)) == (text in FORMULAS)
    assert pc.match_substring_regex(text, FORMULA_START).as_py() == (text in FORMULAS)
