<!-- For WinSW 2, which stands beside this file as brothwatch-serve.exe. -->
<service>
  <id>brothwatch</id>
  <name>Brothwatch</name>
  <description>Watches bioreactors live.</description>
  <executable>%BASE%\venv\Scripts\python.exe</executable>
  <arguments>-m brothwatch serve --config plant.toml</arguments>
  <workingdirectory>%BASE%\data</workingdirectory>
  <env name="PYTHONUNBUFFERED" value="1"/>
  <serviceaccount>
    <domain>NT AUTHORITY</domain>
    <user>LocalService</user>
  </serviceaccount>
  <startmode>Automatic</startmode>
  <onfailure action="restart" delay="5 sec"/>
  <!-- It is sent Ctrl+C, and ends its own worker processes. -->
  <stopparentprocessfirst>true</stopparentprocessfirst>
  <stoptimeout>30 sec</stoptimeout>
  <logpath>%BASE%\data\logs</logpath>
  <log mode="roll-by-size">
    <sizeThreshold>10240</sizeThreshold>
    <keepFiles>8</keepFiles>
  </log>
</service>
