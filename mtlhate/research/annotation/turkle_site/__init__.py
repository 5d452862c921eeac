"""A Django site for Turkle, whose package holds only the app."""

from typing import Any

from django.template.context import BaseContext


def _copy_context(context: Any) -> Any:
    duplicate = object.__new__(type(context))
    vars(duplicate).update(vars(context), dicts=list(context.dicts))
    return duplicate


# Turkle needs Django 4.2, whose own method fails from Python 3.14 on, and with it every page that has a form.
BaseContext.__copy__ = _copy_context
