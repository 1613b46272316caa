SUPPORTED_VARIANTS: tuple[str, ...]
VARIANT: str
