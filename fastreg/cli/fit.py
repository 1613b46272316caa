"""`fastreg fit`."""

import json
from argparse import SUPPRESS, ArgumentParser, Namespace
from os.path import realpath

from fastreg.cli.models import MODELS, OPTIONS
from fastreg.cli.reading import COLUMN_LIST, add_files, check_output, open_scan
from fastreg.cli.report import as_json, as_text, search_as_json, search_as_text

COLUMN_LISTS = {
    "columns": "fit on these alone (default: all the others)",
    "exclude": "leave these out",
    "categorical": "treat these numbers or dates as categories",
}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--target", required=True, metavar="COLUMN", help="the column to explain")
    parser.add_argument("--model", choices=MODELS, default="ols", help="default: ols")
    for name, purpose in COLUMN_LISTS.items():
        parser.add_argument(f"--{name}", **COLUMN_LIST, help=purpose)
    parser.add_argument("--weights", metavar="COLUMN", help="the weight of each row")
    parser.add_argument(
        "--missing",
        choices=("drop", "error"),
        default="drop",
        help="rows that lack a number (default: drop)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON instead of a table")
    parser.add_argument("--save", metavar="MODEL", help="write the model, for `fastreg predict`")
    parser.add_argument("--plot", metavar="PNG", help="draw the cross-validation, or the residuals")
    add_files(parser)
    group = parser.add_argument_group("models")
    for keyword, (flag, settings) in OPTIONS.items():
        users = [name for name, model in MODELS.items() if keyword in model.accepted({})]
        purpose = settings["help"] + (f" ({', '.join(users)})" if len(users) < len(MODELS) else "")
        group.add_argument(flag, dest=keyword, default=SUPPRESS, **settings | {"help": purpose})


def run(options: Namespace) -> None:
    model = MODELS[options.model]
    given = {keyword: value for keyword, value in vars(options).items() if keyword in OPTIONS}
    for keyword in given:
        if keyword not in model.accepted(given):
            other = "--alpha" if keyword in model.accepted({}) else f"--model {options.model}"
            raise ValueError(f"{OPTIONS[keyword][0]} does not go with {other}")
    if options.plot and "offset" in given:
        raise ValueError("--plot does not go with --offset")
    if options.plot and options.save and realpath(options.plot) == realpath(options.save):
        raise ValueError("--plot would overwrite the model of --save")
    check_output("--save", options.save, options.files)
    check_output("--plot", options.plot, options.files)
    rows = open_scan(
        options,
        target=options.target,
        weights=options.weights,
        missing=options.missing,
        **{name: getattr(options, name) for name in COLUMN_LISTS},
    )
    if options.plot:
        from fastreg.cli import picture

        picture.check(options.plot, rows, model.is_tuned(given))
    result = model.fit(rows, given)
    fit = result if model.part is None else getattr(result, model.part)
    if options.save:
        fit.save(options.save)
    missing = rows.missing_counts() if fit.n_dropped else {}
    if options.json:
        search = {} if result is fit else search_as_json(result)
        print(json.dumps({"model": options.model, **as_json(fit, missing), **search}, indent=2))
    else:
        if result is not fit:
            print(search_as_text(result), end="\n\n")
        print(as_text(fit, missing))
    if options.plot:
        picture.draw(options.plot, rows, fit, model.is_tuned(given))
