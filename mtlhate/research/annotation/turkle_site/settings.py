"""Settings that serve Turkle to this machine alone, with its database in the working folder."""

import secrets

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
SECRET_KEY = secrets.token_urlsafe(50)  # No key is stored, so a restart logs everyone out.
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "turkle.sqlite3"}}
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
TIME_ZONE = "UTC"
USE_TZ = True

ROOT_URLCONF = "mtlhate.research.annotation.turkle_site.urls"
STATIC_URL = "/static/"
LOGIN_URL = "login"
LOGIN_REDIRECT_URL = "index"
LOGOUT_REDIRECT_URL = "index"
X_FRAME_OPTIONS = "SAMEORIGIN"  # Turkle shows each task in a frame.

TURKLE_ANONYMOUS_TASKS = False  # A vote counts only with its worker's name.
TURKLE_AUTO_ACCEPT_DEFAULT = True
TURKLE_TEMPLATE_LIMIT = 1024  # in KB

INSTALLED_APPS = [
    "turkle",  # It comes first, as its templates replace the admin site's.
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "djaa_list_filter2",
    "guardian",
]
AUTHENTICATION_BACKENDS = ["django.contrib.auth.backends.ModelBackend", "guardian.backends.ObjectPermissionBackend"]
MIDDLEWARE = [
    "django.middleware.common.CommonMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
                "django.template.context_processors.request",
                "turkle.utils.turkle_vars",
            ]
        },
    }
]
