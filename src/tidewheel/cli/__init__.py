"""The `tidewheel` command: parsing and printing."""

import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import tidewheel
from tidewheel._core.garbage import YOUNG_OBJECTS
from tidewheel._io.screen import outlive_readers
from tidewheel.cli.commands import COMMANDS
from tidewheel.errors import TidewheelError, UsageError, suggest

if TYPE_CHECKING:
    from tidewheel.cli.output import Output


def main() -> NoReturn:
    gc.set_threshold(YOUNG_OBJECTS)  # imports make many objects and no garbage
    if "_ARGCOMPLETE" in os.environ:  # a shell asks what could come next
        import_module(f"{__name__}.completion").answer_shell()
    outlive_readers()
    status = execute(sys.argv[1:])
    gc.freeze()  # nothing is gained by walking a large graph once more on the way out
    sys.exit(status)


def execute(words: Sequence[str]) -> int:
    """Carry out a command line, and give its exit status."""
    from tidewheel.cli.output import Output

    with Output(wants_json="--json" in words and words[0] != "exec") as output:
        try:
            return _dispatch(words, output)
        except TidewheelError as error:
            return output.fail(str(error), error.exit_status)
        except KeyboardInterrupt as interrupt:
            message = "Stopped. What had finished is kept, and what had not is never trusted."
            return output.fail(message, 128 + getattr(interrupt, "number", 2))
        except OSError as error:
            from tidewheel._core.permissions import why_denied

            path = error.filename if isinstance(error, PermissionError) else None
            advice = isinstance(path, str) and why_denied(path)
            return output.fail(
                f"{error}. {advice or 'Check that the disk has room and the folder is writable.'}", 1
            )
        except Exception as error:
            from tidewheel._core.tracebacks import describe, is_users

            if not is_users(error):
                raise
            return output.fail(describe(error), 1)


def _run(words: Sequence[str], output: "Output") -> int:
    """Without a command, the words are those that one would give to `luigi`."""
    from tidewheel.cli.luigi_line import Run
    from tidewheel.task_register import TaskClassNotFoundException

    try:
        return Run(words[1:] if words[0] == "run" else words, output).exit_status()
    except TaskClassNotFoundException as error:
        if words[0].islower() and error.family == words[0]:
            hint = suggest(words[0], COMMANDS) or f" {error}"
            raise UsageError(f"There is no command '{words[0]}'.{hint}") from None
        raise


def _dispatch(words: Sequence[str], output: "Output") -> int:
    if not words or words[0] in ("-h", "--help", "help"):
        lines = [f"  {name:<11}{command.purpose}" for name, command in COMMANDS.items()]
        output.say("\n".join(["usage: tidewheel COMMAND [TASK] [options]", "", *lines, ""]))
        output.say("tidewheel COMMAND [TASK] --help shows the options, and the task's parameters.")
        return 0
    if words[0] == "--version":
        output.say(f"tidewheel {tidewheel.__version__}")
        return 0
    if words[0] == "exec":
        from tidewheel.cli.executing import execute_program

        return execute_program(words[1:])
    if words[0] in COMMANDS and any(word.startswith(("--task-name", "--project-")) for word in words):
        from tidewheel.cli.luiti_line import translate

        words = translate(words, COMMANDS[words[0]])
    if words[0] == "run" or words[0] not in COMMANDS:
        return _run(words, output)
    from tidewheel.cli.arguments import parse

    command = COMMANDS[words[0]]
    command.prepare(words)
    with parse(command, words[1:], output) as invocation:
        return command.action()(invocation)
