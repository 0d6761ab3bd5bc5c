"""From files to examples: pictures, video, tables and the layouts of data sets."""
