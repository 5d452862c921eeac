"""What each forked test process would otherwise take seconds to load."""

import sklearn.linear_model  # noqa: F401
import transformers.models.bert.modeling_bert  # noqa: F401

import mtlhate.training.run  # noqa: F401
import tests.support  # noqa: F401
from mtlhate.data import robust

robust.tables()
