"""These tests import real Triton libraries, so `triton` must be Tilery before they are collected."""

import tilery

tilery.alias_triton()
