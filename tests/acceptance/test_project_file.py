"""A quintet.toml that cannot be read as meant is refused with its name and the cause."""

import pytest

from quintet import ConfigError


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('# a\r\nprofile =\u00a0"safe"', "line 2.*NO-BREAK SPACE"),
        ("checks = [\u201cpytest\u201d]", "LEFT DOUBLE QUOTATION MARK"),
        ('profile = "safe."', "Unknown profile"),
        ('profile = ""', "Unknown profile"),
        ("protect = ['tests\\**']", "Cannot protect"),
        ("[verifiers]\ntest = {argv = ['make'], cwd = '..'}", "cwd"),
    ],
)
async def test_the_refusal_names_the_file_and_the_cause(project, text, cause):
    project.put({"quintet.toml": text})
    with pytest.raises(ConfigError, match=f"quintet.toml: .*{cause}"):
        await project.play([])
