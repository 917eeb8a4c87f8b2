"""Puts a message in Airflow's terms: what is a flag of the command is a param of the DAG."""

import re

# A whole command is left as it is, since it is meant for a shell.
_COMMAND_OR_FLAG = re.compile(
    r"headrace [^`\n]*|(another )?(?<![\w-])--(force|date|until|rescore)\b"
)


def in_params(message: str) -> str:
    def reword(found: re.Match[str]) -> str:
        return f"{found[1] or 'the '}`{found[2]}` param" if found[2] else found[0]

    return _COMMAND_OR_FLAG.sub(reword, message)
