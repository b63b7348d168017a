<!-- For WinSW 2, which stands beside this file as brothwatch-collect.exe. -->
<service>
  <id>brothwatchcollect</id>
  <name>Brothwatch collector</name>
  <description>Reads this PC's instruments and forwards their measurements.</description>
  <executable>%BASE%\venv\Scripts\python.exe</executable>
  <arguments>-m brothwatch collect lab-pc --config plant.toml</arguments>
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
