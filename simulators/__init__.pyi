from .tables import TableError as TableError
from .tables import match_columns as match_columns
from .tables import read_table as read_table
from .tables import read_table_chunks as read_table_chunks
from .tables import write_table as write_table
from .influenza.model import Influenza as Influenza
from .tours.simulator import Tours as Tours
from .evacuation.scenario import Evacuation as Evacuation
