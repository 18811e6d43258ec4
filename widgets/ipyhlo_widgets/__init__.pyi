# What ipyhlo.display.FrontEnd asks for. Each is imported when it is first used.
from .hosts import bundle as bundle
from .hosts import list_bundle as list_bundle
from .hosts import list_widget as list_widget
from .hosts import widget as widget
from .output import progress_line as progress_line
from .output import show as show
from .output import show_list as show_list
from .report import save as save
from .static_view import as_summary as as_summary
from .static_view import of_all_passes as of_all_passes
